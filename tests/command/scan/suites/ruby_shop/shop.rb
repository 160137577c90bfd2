require 'active_record'
require 'securerandom'

class Coupon < ActiveRecord::Base
  def self.redeem(code)
    coupon = find_by!(code: code)
    coupon.update!(use_count: coupon.use_count + 1)
  end
end

class Token < ActiveRecord::Base
  # Two uses leave the same row as one.
  def self.use(id)
    find_by(id: id, is_used: false)&.update!(is_used: true)
  end
end

class Product < ActiveRecord::Base
  class SoldOut < StandardError; end

  def sell
    with_lock do
      raise SoldOut if stock_count.zero?

      update!(stock_count: stock_count - 1)
    end
  end
end

class Member < ActiveRecord::Base
  def self.join(name)
    find_or_create_by!(name: name)
  end

  def self.invite(name)
    find_or_create_by!(name: name)
  rescue ActiveRecord::RecordNotUnique
    find_by!(name: name)
  end
end

class Trial < ActiveRecord::Base
  # Two calls with the same id would conflict on it, which hides the race.
  def self.start(email, id = SecureRandom.uuid)
    create!(id: id, email: email) unless exists?(email: email)
  end
end
